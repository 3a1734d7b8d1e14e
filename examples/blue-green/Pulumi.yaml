name: blue-green
description: A pool upgraded by blue-green, behind a health gate
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
