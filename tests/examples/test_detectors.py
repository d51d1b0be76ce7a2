from examples import detector, detr


def test_the_detector_learns_to_find_rectangles_on_the_original_pictures(workplace):
    assert detector.main([]) > 0.3


def test_detr_learns_from_a_batch_and_its_boxes_lie_on_the_original_pictures(workplace):
    losses, results = detr.main([])

    assert losses[-1] < 0.9 * losses[0]
    assert len(results) == 4 * 20 and {result["image_id"] for result in results} == {0, 1, 2, 3}
    for result in results:
        left, top, width, height = result["bbox"]
        assert left + width <= 100.001 + 20 * result["image_id"] and top + height <= 100.001


def test_detr_takes_a_real_folder(workplace, shared):
    _, results = detr.main([str(shared / "det-voc/labelimg"), "--steps", "1"])

    assert {result["path"].lower()[-4:] for result in results} == {".jpg"}
