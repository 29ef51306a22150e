# InfiniBand HDR, 200 Gbit/s: 1.2 us, 24 GB/s.
#
# 1.2 us and 192 Gbit/s are the RDMA figures of Azure's HBv3 series, in
# https://docs.azure.cn/en-us/virtual-machines/hbv3-performance. That page prints 192 GB/s, which
# a 200 Gbit/s link cannot carry; it is read here as bits.
version: 1
name: infiniband-hdr
model: loggp
network:
  latency: 800ns              # the measured one-way time, less both overheads
  send_overhead: 200ns        # estimate
  recv_overhead: 200ns        # estimate
  bandwidth: 192Gbit/s        # measured
  topology: star              # assumed: one link a node, and no limit in the switches
intranode:                    # estimates, for shared memory on a recent server
  latency: 200ns
  send_overhead: 100ns
  recv_overhead: 100ns
  bandwidth: 8GB/s
  eager_limit: 8KiB
eager_limit: 16KiB            # estimate
collectives:
  reduce_bandwidth: 5GB/s     # estimate
