# Move the region `relax` of experiments/gpu/stencil.py (8192 rows a rank) to an H100. The grid stays
# on the GPU; two rows go each way in every step.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
gpu: {name: H100}
regions:
  relax:
    offload:
      operations: 2.7e8           # 4 a point
      bytes: 1GiB                 # 8 read and 8 written a point
      to_device: 128KiB
      to_host: 128KiB
      copies: 4
