# InfiniBand EDR, 100 Gbit/s: 1.05 us, 12.1 GB/s.
#
# 1.05 us and 96.8 Gbit/s are the RDMA figures of Azure's HC series, in hc-series-performance.md of
# https://github.com/MicrosoftDocs/azure-docs, articles/virtual-machines/
version: 1
name: infiniband-edr
model: loggp
network:
  latency: 650ns              # the measured one-way time, less both overheads
  send_overhead: 200ns        # estimate
  recv_overhead: 200ns        # estimate
  bandwidth: 96.8Gbit/s       # measured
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
