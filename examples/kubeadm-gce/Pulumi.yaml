name: kubeadm-gce
description: Workers on Compute Engine for an existing kubeadm cluster
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
