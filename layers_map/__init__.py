"""Map BIDS, NWB and BXI Studio data to and from Layers records."""
