name: tutorial
description: The program of docs/tutorial.md, which adopts three nodes on the sandbox
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
