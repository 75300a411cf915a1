/* A library for the crasher to load, and to crash through. */
void plugin_call(void (*function)(void));
void plugin_call(void (*function)(void))
{
	function();
}
