# Bursts vary by 3 %, the operating system takes 100 us about every 10 ms, and rank 0 is slow.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
noise: {jitter: 3%, pause: 100us, every: 10ms, seed: 1, repeats: 20}
regions:
  all: {ranks: 0, ratio: 0.9}
