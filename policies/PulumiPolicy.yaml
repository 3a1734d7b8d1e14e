description: Checks node pools and compute classes, ours and GKE's. Run `npm run build` first.
runtime:
  name: nodejs
  options:
    typescript: false
