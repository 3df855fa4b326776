"""Why a part was found or missed. `diagnosis.explain` asks, and `records` holds the answer."""
