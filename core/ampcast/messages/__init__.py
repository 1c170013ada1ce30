"""What travels over MQTT."""
