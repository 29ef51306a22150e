"""Hard limits on input, far above real use, so that a damaged file is refused at little cost."""

MAX_RANKS = 2**22
MAX_LOCATIONS = 2**23
MAX_COMMUNICATORS = 2**22
MAX_LINE_BYTES = 64 * 2**20  # a communicator of MAX_RANKS members fits
MAX_SETTINGS_BYTES = 64 * 2**20  # files that are read whole: machines, labels, tables
MAX_DECOMPRESSED_BYTES = 2**40
MAX_COMPRESSION_RATIO = 200  # real traces reach about 20
COMPRESSION_RATIO_FROM_BYTES = 256 * 2**20  # smaller files may compress as well as they like
