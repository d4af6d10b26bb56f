"""SigLIP (Zhai et al., 2023), and SigLIP 2 at a fixed resolution (Tschannen et al., 2025)."""

from typing import Any

from ._files import ModelFiles
from ._forward import Encoder, Family, Operations, Tensor
from ._patches import Preprocessing

_BLOCKS = {
    r"^encoder\.layers": "blocks",
    r"self_attn\.([qkv])_proj": r"attn.qkv.\1",
    r"self_attn\.out_proj": "attn.proj",
    r"\.layer_norm": ".norm",
    r"^(post_layernorm|final_layer_norm)": "norm",
    r"^embeddings\.position_embedding\.weight": "pos_embed",
}
_IMAGE_RENAMES = {
    r"^vision_model\.": "",
    r"^embeddings\.patch_embedding": "patch_embed.proj",
    r"^head\.attention\.in_proj_": "head.qkv.",
} | _BLOCKS
_TEXT_RENAMES = {r"^text_model\.": "", r"^embeddings\.token_embedding\.weight": "tokens"} | _BLOCKS


def siglip(files: ModelFiles) -> Family | None:
    has_text = files.config.get("model_type") == "siglip"
    if not has_text and files.config.get("model_type") != "siglip_vision_model":
        return None
    config = files.config.get("vision_config", {}) if has_text else files.config
    encoder = _encoder(_IMAGE_RENAMES, config)
    if encoder is None or not config.get("vision_use_head", True):
        return None
    side, processor = config.get("image_size", 224), files.preprocessing
    whole_image = Preprocessing(side, resample=processor.get("resample", 3))
    is_usual = (
        str(processor.get("image_processor_type")).startswith("SiglipImageProcessor")
        and processor.get("size") == {"height": side, "width": side}
        and processor.get("do_resize", True)
        and {"image_mean", "image_std"} <= set(processor)
    )
    if not is_usual:
        return None
    return Family(
        encoder,
        patch_size=config.get("patch_size", 16),
        normalisation=files.normalisation,
        preprocessing=whole_image,
        whole_image=whole_image,
        pooling=_attention_pooling,
        text=_encoder(_TEXT_RENAMES, files.config.get("text_config", {})) if has_text else None,
    )


def _encoder(renames: dict[str, str], config: dict[str, Any]) -> Encoder | None:
    """A tower's description. The published configs omit whatever equals transformers' defaults."""
    if config.get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
        return None
    return Encoder(
        renames,
        config.get("hidden_size", 768),
        config.get("num_hidden_layers", 12),
        config.get("num_attention_heads", 12),
        config.get("layer_norm_eps", 1e-6),
        tanh_gelu=True,
    )


def _attention_pooling(ops: Operations[Tensor], x: Tensor) -> Tensor:
    """One more block, whose only query is a learned probe."""
    query, _, _ = ops.split(ops.linear(ops.constant("head.probe"), "head.qkv"))
    _, keys, values = ops.split(ops.read(x, "norm", "head.qkv"))
    y = ops.linear(ops.attend(query, keys, values, None), "head.attention.out_proj")
    hidden = ops.gelu(ops.linear(ops.normalise(y, "head.layernorm"), "head.mlp.fc1"))
    return ops.add(y, ops.linear(hidden, "head.mlp.fc2"))
