"""The four hybrids and the linear model. Each is one torch module, from which both formats are exported."""
