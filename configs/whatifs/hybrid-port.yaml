# Port one routine to threads and one to an accelerator. The region names are those of
# experiments/programs/faults.py; `dimsim info` lists a trace's own.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
regions:
  assemble: {threads: 8, serial_fraction: 5%}
  relax:
    accelerator: {ratio: 20, launch: 10us, copy: 1.6MB, copy_bandwidth: 25GB/s}
