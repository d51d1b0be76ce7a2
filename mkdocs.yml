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
  - Start: [install.md, quick-start.md, concepts.md, glossary.md, from-torch.md, from-keras.md, source/examples/README.md]
  - Data:
      - data/images.md
      - data/labels.md
      - data/masks.md
      - data/detection.md
      - data/annotations.md
      - data/views.md
      - data/tables.md
      - data/typed-tables.md
      - data/arrays.md
      - data/medical.md
      - data/records.md
      - data/huggingface.md
      - data/arranging.md
      - data/cache-and-remote.md
  - Transforms: [data/augmentation.md, data/steps.md]
  - Training: [training/devices.md, training/workers.md, training/many-machines.md, training/trainers.md, training/training.md, training/serving.md]
  - Debugging: [troubleshooting.md, training/doctor.md, training/doctor-training.md]
  - About: [speed.md, compatibility.md, source/CHANGELOG.md, architecture.md, development.md]
  - Reference:
      - reference/stoker.md
      - reference/transforms.md
      - reference/geometry.md
      - reference/torch.md
      - reference/keras.md
      - reference/tensorflow.md
      - reference/doctor.md
      - reference/train.md
      - reference/train.keras.md
      - reference/commands.md
not_in_nav: source/*
