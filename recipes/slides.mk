# How the bundled slide models are trained.
SLIDES = $(DATA)/slides/panda.csv $(DATA)/slides/rings.csv --group-by site
# These patches name no cores, so only `make accuracy` scores them, with their whole laboratory left out.
PATCHES = $(DATA)/slides/zurich.csv $(DATA)/slides/tolkach.csv
# Thresholds that were fitted on some laboratories did worse on the others than these.
THRESHOLDS = --set threshold=0.6 --set equivocal=0.25
RECIPE_slide-default = $(PATCHES) $(SLIDES) $(THRESHOLDS) --folds 5 --set patches=unscored --set pretrained=download
RECIPE_entropy = $(SLIDES) --folds 3
