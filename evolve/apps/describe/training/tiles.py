"""Fits SmolVLM's image encoder to the size of tile that its processor makes."""

import torch

from evolve.models.local.load import TILED_MODELS, Weights


def fit_tile_size(weights: Weights) -> None:
    """Keep only the position embeddings that the processor's tiles use, and put that size in the config.

    transformers picks those embeddings anew for each tile. vLLM instead stops at a tile of any size but the
    config's, so it could not serve a model that was trained with another `max_image_size`.
    """
    config = weights.model.config
    if config.model_type not in TILED_MODELS:
        return
    size = weights.processor.image_processor.max_image_size["longest_edge"]
    vision, embeddings = config.vision_config, weights.model.model.vision_model.embeddings
    if size == vision.image_size:
        return
    old, new = vision.image_size // vision.patch_size, size // vision.patch_size
    kept = torch.arange(new) * old // new
    table = embeddings.position_embedding.weight.view(old, old, -1)[kept][:, kept].flatten(0, 1)
    embeddings.position_embedding = torch.nn.Embedding.from_pretrained(table.detach())
    embeddings.num_patches_per_side, vision.image_size = new, size
