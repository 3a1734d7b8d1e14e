name: quick-start
description: A pool of five nodes on the sandbox, upgraded by surge
main: examples/surge/index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
