# Let the region `relax` take as long as it would with four times the rows. Copy this file beside a
# model from `dimsim forest fit runs --region relax -o model.json`.
version: 1
model: loggp
network: {latency: 1.5us, bandwidth: 100Gbit/s}
regions:
  relax:
    scaling: {model: model.json, recorded: {rows: 8192}, at: {rows: 32768}}
