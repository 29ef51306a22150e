# A modest cluster in the dimemas model: 8 us, 256 MiB/s (examples).
#
# The numbers are round, and no machine's measurements.
version: 1
name: nominal
model: dimemas
placement: {ranks_per_node: 4, order: block}
cpu: {ratio: 1}
network: {latency: 8us, bandwidth: 256MiB/s, links: 1, buses: unlimited}
intranode: {latency: 500ns, bandwidth: 8GB/s}
eager_limit: 32KiB
