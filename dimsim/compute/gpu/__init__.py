"""GPU kernels: measure a card's peaks, profile a program, predict its kernels on other cards."""
