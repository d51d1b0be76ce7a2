"""Names that have moved."""

from stoker.dataset.joining.mask_pairing import MASK_TAG, levels, match_stems, pair_masks, told_apart
from stoker.dataset.joining.unmatched import files_named, settled

__all__ = ["MASK_TAG", "files_named", "levels", "match_stems", "pair_masks", "settled", "told_apart"]
