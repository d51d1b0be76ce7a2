site_name: stoker
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
hooks: [docs/generate.py]
exclude_docs: generate.py
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Start: [install.md, quick-start.md, concepts.md, from-torch.md, from-keras.md, source/examples/README.md]
  - Data:
      - images.md
      - labels.md
      - masks.md
      - tables.md
      - typed-tables.md
      - arrays.md
      - medical.md
      - records.md
      - huggingface.md
      - arranging.md
      - cache-and-remote.md
  - Steps: [augmentation.md, steps.md]
  - Running: [devices.md, workers.md, many-machines.md, trainers.md, training.md, serving.md]
  - Finding faults: [troubleshooting.md, doctor.md, doctor-training.md]
  - About: [speed.md, compatibility.md, source/CHANGELOG.md, architecture.md, development.md]
  - Reference:
      - reference/stoker.md
      - reference/transforms.md
      - reference/torch.md
      - reference/keras.md
      - reference/tensorflow.md
      - reference/doctor.md
      - reference/train.md
      - reference/train.keras.md
      - reference/commands.md
not_in_nav: source/*
