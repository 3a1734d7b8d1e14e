name: gpu-reservation
description: GPU machines that are upgraded within a full reservation
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
