"""timm's plain vision transformers, such as those for ImageNet-21k (Steiner et al., 2022)."""

import re

from PIL import Image

from ._files import ModelFiles
from ._forward import Encoder, Family
from ._patches import Preprocessing

_SIZES = {"tiny": (192, 12), "small": (384, 12), "base": (768, 12), "large": (1024, 24)}


def timm_vit(files: ModelFiles) -> Family | None:
    config = files.config
    name = re.fullmatch(r"vit_(\w+?)_patch(\d+)_(\d+)", str(config.get("architecture")))
    is_usual = config.get("global_pool", "token") == "token" and not config.get("model_args")
    if not (name and name[1] in _SIZES and is_usual):
        return None
    (width, depth), side, processor = _SIZES[name[1]], int(name[3]), config["pretrained_cfg"]
    resample = Image.Resampling[processor["interpolation"].upper()]
    crop = Preprocessing(side, int(side / processor["crop_pct"]), resample, rounds_margins=True)
    mean, std = ([255 * value for value in processor[each]] for each in ("mean", "std"))
    return Family(
        Encoder({}, width, depth, n_heads=width // 64),
        patch_size=int(name[2]),
        normalisation=(mean, std),
        preprocessing=crop if processor.get("crop_mode", "center") == "center" else None,
        whole_image=Preprocessing(side, resample=resample),
        is_classifier=config.get("num_classes", 0) > 0,
    )
