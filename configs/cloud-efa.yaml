# AWS Elastic Fabric Adapter, 100 Gbit/s (c5n): 16 us, 6.9 GB/s.
#
# 6.9 GB/s is what one pair of endpoints reached between two c5n.18xlarge instances, in
# https://github.com/ofiwg/libfabric/issues/5694; small messages went one every 1.5 us there. With
# several ranks a node, the adapter may deliver up to its 100 Gbit/s: raise the bandwidth.
# 16 us is an estimate, from 15 to 16 us through the adapter within one such instance, in
# https://github.com/aws/aws-parallelcluster/issues/1143.
version: 1
name: cloud-efa
model: loggp
network:
  latency: 13us               # the estimated one-way time, less both overheads
  send_overhead: 1.5us        # estimate
  recv_overhead: 1.5us        # estimate
  bandwidth: 6.9GB/s          # measured
  topology: star              # assumed: one link a node, and no limit in the switches
intranode:                    # estimates, for shared memory on a recent server
  latency: 200ns
  send_overhead: 100ns
  recv_overhead: 100ns
  bandwidth: 8GB/s
  eager_limit: 8KiB
eager_limit: 64KiB            # estimate
collectives:
  reduce_bandwidth: 5GB/s     # estimate
