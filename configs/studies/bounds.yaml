# What holds a run back? Each scenario removes one limit.
version: 1
name: What holds the run back
machine: nominal
window: mpi
scenarios:
  no latency: {network.latency: 0}
  unlimited bandwidth: {network.bandwidth: unlimited}
  no contention: {network: {links: unlimited, buses: unlimited}}
  free network: {machine: ideal}
  asynchronous exchanges: {communication.asynchronous: true}
  balanced work: {regions.all.balance: true}
  CPUs 16 times faster: {cpu.ratio: 16}
