from pathlib import Path

rows = (f"{symbol},2024-01-{day + 1:02},{day}.5\n" for symbol in ("ABC", "XYZ") for day in range(12))
Path("prices.csv").write_text("symbol,date,price\n" + "".join(rows))
