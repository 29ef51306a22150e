# Balance the heaviest phase, whatever its name, and see what is left.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
regions:
  cluster:1: {balance: true}
