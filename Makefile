# Each target runs the tox environment of its name. Pass options on with ARGS="-k down".
PYTHON ?= python3
TARGETS := demo test thorough quick installs pythons rays lint type package benchmark pin

.PHONY: $(TARGETS)
$(TARGETS): .venv/ready
	@.venv/bin/tox -qq run -e $@ $(if $(ARGS),-- $(ARGS))

.venv/ready: constraints.txt
	@echo "Installing tox in .venv"
	@$(PYTHON) -m venv .venv
	@.venv/bin/python -m pip install -qq --disable-pip-version-check -c constraints.txt tox uv
	@touch $@
