"""What the tests share: writers of each format, reference decoders, servers and compilers."""
