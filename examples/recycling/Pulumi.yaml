name: recycling
description: A pool whose nodes the controller replaces on request
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
