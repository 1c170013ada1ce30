"""Reading breakers over Modbus. Only the four read functions can be sent."""
