# InfiniBand NDR, 400 Gbit/s: 1.6 us, 48 GB/s (estimates).
#
# Azure gives only "under 2 us" and 400 Gbit/s for its HBv4 series, in hbv4-performance.md of
# https://github.com/MicrosoftDocs/azure-docs, articles/virtual-machines/
version: 1
name: infiniband-ndr
model: loggp
network:
  latency: 1.2us              # the estimated one-way time, less both overheads
  send_overhead: 200ns        # estimate
  recv_overhead: 200ns        # estimate
  bandwidth: 384Gbit/s        # estimate: 96 % of the line rate, as for HDR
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
