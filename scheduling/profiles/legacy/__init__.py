"""The schedulers of 2014 to 2021: baselines, algorithm providers and Policy files."""
