"""Weather from web services, placed on the site's grid."""
