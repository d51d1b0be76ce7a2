from pathlib import Path

Path("prices.csv").write_text("symbol,price\n" + "".join(f"{s},{n}.5\n" for s in ("ABC", "XYZ") for n in range(12)))
