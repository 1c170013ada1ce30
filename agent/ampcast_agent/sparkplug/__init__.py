"""Sparkplug B beside the JSON topics. Imported only when the site file asks for it."""
