"""What a line of shell would run and touch. Nothing here runs anything or knows of any rule."""
