"""Pictures with annotated objects: COCO, YOLO and VOC, and what their readers share."""
