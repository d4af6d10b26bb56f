"""DINOv2 small, base and large (Oquab et al., 2024), as transformers saves them."""

from ._files import ModelFiles
from ._forward import Encoder, Family
from ._patches import Preprocessing

_RENAMES = {
    r"^dinov2\.": "",  # A classifier holds the same weights under this prefix.
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"attention\.(?:attention\.)?([qkv])(?:uery|ey|alue|_proj)": r"attn.qkv.\1",
    r"attention\.(output\.dense|o_proj)": "attn.proj",
    r"layer_scale1\.lambda1": "attn.proj.scale",
    r"layer_scale2\.lambda1": "mlp.fc2.scale",
    r"^layernorm": "norm",
}


def dinov2(files: ModelFiles) -> Family | None:
    config = files.config
    is_usual = config.get("hidden_act", "gelu") == "gelu" and not config.get("use_swiglu_ffn")
    if config.get("model_type") != "dinov2" or not is_usual:
        return None
    return Family(
        Encoder(
            _RENAMES,
            config["hidden_size"],
            config["num_hidden_layers"],
            config["num_attention_heads"],
            config.get("layer_norm_eps", 1e-6),
        ),
        patch_size=config.get("patch_size", 14),
        normalisation=files.normalisation,
        preprocessing=_centre_crop(files),
        whole_image=None,
        float_layers=r"blocks\.0\.(?!mlp\.fc1)",
        scales_by_token=config["hidden_size"] > 384,
    )


def _centre_crop(files: ModelFiles) -> Preprocessing | None:
    processor = files.preprocessing
    is_usual = (
        str(processor.get("image_processor_type")).startswith("BitImageProcessor")
        and all(processor.get(step, True) for step in ("do_resize", "do_center_crop"))
        and not processor.get("do_pad")
        and {"image_mean", "image_std"} <= set(processor)
    )
    match processor.get("size"), processor.get("crop_size"):
        case {"shortest_edge": int(shorter), **rest}, {"height": int(side), "width": int(width)}:
            if is_usual and not any(rest.values()) and shorter >= side == width:
                return Preprocessing(side, shorter, processor.get("resample", 3))
    return None
