name: surge
description: A pool of five nodes on the sandbox, upgraded by surge
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
