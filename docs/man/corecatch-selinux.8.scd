corecatch-selinux(8)

# NAME

corecatch-selinux - load or remove corecatch's SELinux module

# SYNOPSIS

*/usr/libexec/corecatch-selinux* *install*|*remove*

# DESCRIPTION

*install* adds the module to the machine's SELinux policy, and labels corecatch's
programs and its store. *remove* takes the module out again. On a machine without
an SELinux policy, neither does anything. The packages run this program. Run it
yourself after an installation from source, or when you add SELinux later.

The module runs the handler as corecatch_handler_t, and the daemon with its hooks
as corecatch_daemon_t. The store's type is corecatch_store_t.

# SEE ALSO

*corecatch-handler*(8), *corecatchd*(8), *semodule*(8)
