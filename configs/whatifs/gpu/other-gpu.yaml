# Run the kernels and copies of a trace from `dimsim trace --gpu` on an H200.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
gpu:
  name: H200
  # profile: kernels.json         # from `dimsim gpu profile`; without it, kernels count as memory-bound
  # table: gpus.csv               # from `dimsim gpu bench`, for GPUs that dimsim does not know
