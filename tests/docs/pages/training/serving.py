from pathlib import Path

Path("homes.csv").write_text("zip,area,label\n01067,54.5,flat\n20095,140,house\n01067,98,house\n")
Path("new_homes.csv").write_text("zip,area\n20095,61\n")
