name: hooks
description: A hook that moves the leader of a StatefulSet before each drain
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
