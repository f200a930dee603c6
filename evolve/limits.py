"""Size limits on input. They are far above normal use, and are checked before any long work starts."""

MAX_IMAGE_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 256 * 2**20
MAX_IMAGES_PER_ITEM = 256
MAX_SERIES_FRAMES = 20_000
MAX_TEXT_CHARS = 100_000
# One row of a data file, which may hold images in base64.
MAX_ROW_CHARS = 50_000_000
# One line or value of a JSON file, which may hold all of its rows.
MAX_LINE_CHARS = 1_000_000_000
MAX_COLUMNS = 16_384
# A workbook, or a column of a Parquet row group, may unpack to this size or this ratio, whichever is more.
MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 100 * 2**20, 15
# One response from a model's server, after decompression.
MAX_RESPONSE_BYTES = 16 * 2**20
# A reply's text may exceed MAX_TEXT_CHARS only if its call allows enough tokens at this length.
MAX_REPLY_CHARS_PER_TOKEN = 32
MAX_YAML_CHARS = 1_000_000
# A strategy file may hold the images of its worked examples.
MAX_STRATEGY_CHARS = 100_000_000
MAX_YAML_DEPTH = 32
MAX_YAML_ALIASES = 200
# Values are counted as if every alias were expanded.
MAX_YAML_VALUES = 100_000
MAX_PATCH_CHARS = 100_000
# One line of a journal, a call log or a study's items, or one JSON record such as `study.json`.
MAX_RECORD_BYTES = 256 * 2**20
# Of a study file's strategies, seeds or budgets.
MAX_STUDY_LIST = 1_000
# Strategies times seeds, over all cells and folds.
MAX_RUNS = 10_000
# The most readings that a pipeline has.
MAX_READINGS = 8
