# The programs that the tests and the demo need. `node tests/toolchain/install.js` installs them into .toolchain/.
name: pulumi-nodepools
channels:
  - conda-forge
dependencies:
  - etcd
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - pulumi-core=3.125.0
