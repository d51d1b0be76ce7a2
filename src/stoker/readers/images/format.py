"""The record of picture files."""

from stoker.kernels.codecs.picture_file import is_picture
from stoker.readers.format import Format, Later

#: Their headers hold nothing that the default arguments refuse.
EVERYDAY = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".avif")
_RARER = ".tif .tiff .apng .dib .ppm .pgm .pbm .pnm .jp2 .j2k .j2c .jpf .jpx .tga .qoi .pcx .dds"
HEIC = (".heic", ".heif", ".hif")
_RAW = ".dng .cr2 .cr3 .crw .nef .nrw .arw .srf .sr2 .raf .orf .rw2 .rwl .pef .srw .x3f .3fr .iiq .erf .kdc .mrw"
_OTHERS = ".psd .psb .xcf .jxl .jxr .wdp .jls .bpg .exr .hdr .fits .pam .sgi .ras .xbm .xpm"
UNREAD = (*_RAW.split(), *_OTHERS.split())

PICTURES = Format(
    "image",
    (*EVERYDAY, *_RARER.split(), *HEIC),
    is_picture,
    never=UNREAD,
    reader=Later("stoker.readers.images.reader", "read_images"),
    file_is_sample=True,
    class_folders=True,
    pairs_masks=True,
    checks_early=True,
    column="image",
    serving_reader=Later("stoker.readers.images.reader", "images_as_trained"),
)
