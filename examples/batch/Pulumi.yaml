name: batch
description: A pool for long jobs, upgraded by autoscaled blue-green
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
