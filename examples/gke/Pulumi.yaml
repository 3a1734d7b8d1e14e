name: gke
description: A pool and a compute class that GKE runs, on an existing cluster
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
