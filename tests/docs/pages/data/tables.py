from pathlib import Path

Path("prices.csv").write_text("symbol,price\n" + "".join(f"{s},{n}.5\n" for s in ("ABC", "XYZ") for n in range(12)))
Path("counts.csv").write_text("file,cells\na.jpg,19\nb.jpg,18\nc.jpg,many\n")
