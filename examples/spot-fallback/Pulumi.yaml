name: spot-fallback
description: A Spot pool that falls back to another family, and then to on-demand
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false
    nodeargs: --import tsx
